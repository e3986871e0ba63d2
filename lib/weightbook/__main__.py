from weightbook.workbook.cli import main

main()
