from dagfuse.cli import main

main(prog_name="dagfuse")
