"""The run store. It maps a key and a function to a record, and knows no model."""
