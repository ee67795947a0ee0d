"""The reader: members, joining in time, selection and blocks."""
