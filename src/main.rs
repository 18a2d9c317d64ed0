fn main() -> std::process::ExitCode {
    pmctop::cli::main()
}
