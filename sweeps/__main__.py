from oodsweep.sweeps.cli.main import main

main()
