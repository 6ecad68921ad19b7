"""What the `speed` notebook times: each piece of work in a process of its own."""
