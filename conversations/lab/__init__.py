"""The strategy lab: conversations replayed under each candidate, for cost and for the facts it keeps."""
