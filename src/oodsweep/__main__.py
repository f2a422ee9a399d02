from oodsweep.sweeps.cli import main

main()
