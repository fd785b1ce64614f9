"""What a reader takes away: volumes, flags, records, pictures, numbers by lobe, and exports."""
