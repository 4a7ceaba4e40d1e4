//! Which files belong to the user's project, and which programs only build it or run its tests.

use std::path::{Component, Path, PathBuf};

/// Where the system keeps what is installed. A project at `/` does not own these.
const SYSTEM_FOLDERS: &str = "/bin /sbin /lib /lib64 /nix/store /usr/bin /usr/sbin /usr/lib \
    /usr/lib64 /usr/libexec /usr/include /usr/share /usr/local/bin /usr/local/sbin \
    /usr/local/lib /usr/local/include /usr/local/cargo /usr/local/rustup";

/// These also count with a target in front or a version behind, as in `x86_64-linux-gnu-gcc-12`.
const BUILDERS: &str = "rustc clippy-driver cc c++ gcc g++ cpp clang clang++ nvcc gfortran as ld \
    ld.bfd ld.gold ld.lld lld rust-lld mold ar ranlib nm strip objcopy objdump ccache sccache \
    pkg-config pkgconf git protoc";

const RUNNERS: &str = "cargo cargo-nextest cargo-hack cargo-make rustup rustdoc retry-coverage make \
    gmake ninja cmake ctest bazel just env time timeout nice nohup setsid stdbuf \
    taskset flock gdb lldb sudo xargs";

/// Runners that also change files for a script.
const SHELLS: &str = "sh bash dash zsh ksh fish busybox coreutils find";

const UTILITIES: &str = "[ awk basename cat chmod cmp comm cp cut date dd df diff dirname du echo \
    expr false gawk getconf grep gzip head hostname id install kill ldconfig ln ls mawk md5sum \
    mkdir mkfifo mktemp mv nproc od paste printenv printf ps pwd readlink realpath rm rmdir sed seq \
    sha256sum sleep sort stat stty tail tar tee test touch tput tr true uname uniq wc which xz yes";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// A compiler or the like. Whatever it starts is left out with it.
    Builder,
    /// It may start the user's programs.
    Runner,
    /// The user has said that it need not be recorded.
    LeftOut,
    /// A command of the system's that scripts use. It is left out if another tool started it.
    Utility,
}

pub struct Project {
    root: PathBuf,
    left_out: Vec<String>,
}

impl Project {
    /// `left_out` holds the names of programs, with a `/` between them.
    pub fn new(root: PathBuf, left_out: &str) -> Self {
        Self { root, left_out: left_out.split_terminator('/').map(str::to_owned).collect() }
    }

    /// `program` is a real path. One of the project's own may have any name. Does not allocate.
    pub fn tool(&self, program: &Path) -> Option<Tool> {
        let name = program.file_name()?.to_str()?;
        let unversioned =
            name.trim_end_matches(|c: char| c.is_ascii_digit() || matches!(c, '-' | '.'));
        let is_in = |names: &str, name: &str| names.split(' ').any(|known| known == name);
        let untargeted = unversioned.rsplit_once("-gnu-").or(unversioned.rsplit_once("-musl-"));
        match name {
            _ if self.left_out.iter().any(|known| known == name) => Some(Tool::LeftOut),
            // pip installs tools such as CTest, perhaps in a folder of the project.
            _ if holds(&self.root, program) && !program.iter().any(|it| it == "site-packages") => {
                None
            }
            _ if is_in(BUILDERS, untargeted.map_or(unversioned, |(_, tool)| tool)) => {
                Some(Tool::Builder)
            }
            _ if is_in(RUNNERS, unversioned) || is_in(SHELLS, unversioned) => Some(Tool::Runner),
            _ if is_installed(program) && is_in(UTILITIES, name) => Some(Tool::Utility),
            _ => None,
        }
    }
}

pub fn is_shell(program: &Path) -> bool {
    SHELLS.split(' ').any(|name| program.ends_with(name))
}

pub fn is_installed(path: &Path) -> bool {
    SYSTEM_FOLDERS.split(' ').any(|folder| path.starts_with(folder))
}

/// Whether a file is the project's. Hidden folders, such as `.venv` and `.cargo`, hold what others wrote.
pub fn holds(root: &Path, file: &Path) -> bool {
    let is_shown = |part: Component<'_>| !part.as_os_str().as_encoded_bytes().starts_with(b".");
    file.strip_prefix(root).is_ok_and(|inside| inside.components().all(is_shown))
        && (is_installed(root) || !is_installed(file))
}

/// A program's file name without the hash that Cargo adds, which changes with the toolchain and the flags.
pub fn without_hash(name: &str) -> &str {
    let is_hash =
        |text: &str| text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, hash)| is_hash(hash)).map_or(name, |(name, _)| name)
}
