"""The parser for free-form numeric text, from a file or from a stream."""
