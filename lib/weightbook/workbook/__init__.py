"""What every notebook shares: settings, data, claims, cached jobs, the plot style and the runner."""
