"""What the rows hold: fields with a type, a role and an encoding, and the schema file."""
