"""`vasculum report`: a static page for browsing a result directory or an evaluation."""
