"""Lobes from drawn fissures: dividing a lung, and correcting lobes that exist."""
