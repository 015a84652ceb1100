"""The policy examiner: a web page that shows what the defender sees, and the server behind it."""
