from tagjax.cli import main

main()
