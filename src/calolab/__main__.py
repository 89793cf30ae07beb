from calolab.cli import main

main()
