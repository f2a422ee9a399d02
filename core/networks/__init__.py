"""What the methods' networks are built on."""
