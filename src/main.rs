/// It keeps the pages of a large review for the next one, where glibc returns them to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    helmfence::run()
}
