"""What runs or waits under a session: messages, jobs and approvals."""
