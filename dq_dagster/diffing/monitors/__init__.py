"""Which of production's monitors the branch would trip."""
