"""Study files, their stages and their cache."""
