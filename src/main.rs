fn main() -> std::process::ExitCode {
    helmfence::run()
}
