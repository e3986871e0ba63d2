from weightbook.cli import main

main()
