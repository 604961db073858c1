"""What is done with a likelihood once it exists: reading and summarising chains."""
