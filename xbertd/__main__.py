from xbertd.cli import main

main()
