from spikelet.cli import main

main()
