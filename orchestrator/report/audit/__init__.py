"""What a report says about error rates by group: who is falsely matched, and who is falsely rejected."""
