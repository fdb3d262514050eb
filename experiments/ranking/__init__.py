"""The parts of the leaderboard."""
