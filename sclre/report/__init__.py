"""Tables and plots made from records, and the driver that runs the notebooks."""
