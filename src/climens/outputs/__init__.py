"""Planning, staging and describing the files that commands write."""
