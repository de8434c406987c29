"""What is known of the body: an atlas of the head, and what follows from placing it."""
