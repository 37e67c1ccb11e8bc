"""What ties the other parts into a session, and its public face."""
