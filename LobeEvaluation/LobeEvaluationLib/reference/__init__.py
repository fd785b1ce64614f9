"""Manual references: lobes that a reader draws on a lung mask, with no model involved."""
