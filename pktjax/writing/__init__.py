"""Files that appear whole or not at all, and replace only what pktjax wrote."""
