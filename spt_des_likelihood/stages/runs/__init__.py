"""The care of one sampling run: its checks, files, processes and guided steps."""
