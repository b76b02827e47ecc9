"""Text as spans of UTF-8 bytes: cutting it into terms, numbering them and counting them."""
