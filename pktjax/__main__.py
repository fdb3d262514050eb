from pktjax.cli import main

main()
