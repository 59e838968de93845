from gxgscan.cli import main

main()
