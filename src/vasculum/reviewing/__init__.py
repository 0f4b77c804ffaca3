"""`vasculum review`: a local server on whose page a grader checks and corrects results."""
