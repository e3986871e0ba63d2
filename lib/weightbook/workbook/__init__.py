"""What a notebook calls: its settings, inputs, cached jobs, claims and plots."""
