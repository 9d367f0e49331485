//! Finds the library: in the folder `PLANISH_LIB_DIR`, or else through pkg-config.

use std::env;
use std::process::Command;

fn main() {
    for variable in ["PLANISH_LIB_DIR", "PKG_CONFIG", "PKG_CONFIG_PATH"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    match env::var("PLANISH_LIB_DIR").ok().or_else(folder_from_pkg_config) {
        Some(folder) => println!("cargo::rustc-link-search=native={folder}"),
        None => println!(
            "cargo::error=Planish was not found. Set PLANISH_LIB_DIR to the folder of libplanish.so or planish.lib, \
             or PKG_CONFIG_PATH to that of planish.pc"
        ),
    }
    println!("cargo::rustc-link-lib=dylib=planish");
}

fn folder_from_pkg_config() -> Option<String> {
    let program = env::var_os("PKG_CONFIG").unwrap_or("pkg-config".into());
    let output = Command::new(program).args(["--variable=libdir", "planish"]).output().ok()?;
    // It escapes spaces as a shell would.
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().replace("\\ ", " "))
}
