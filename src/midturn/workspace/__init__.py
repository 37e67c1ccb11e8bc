"""What a folder and its user bring to a session: settings, trust, approvals, instructions, checkpoints."""
