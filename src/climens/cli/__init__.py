"""The command line: parse, call one function, report. The only code that prints."""
