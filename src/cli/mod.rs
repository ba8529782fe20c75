//! The command line: the only place that prints or exits.

mod audit;
mod call;
mod check;
mod client_config;
mod doctor;
mod flags;
mod modes;
mod recovery;
mod reference;
mod serve;

use std::{io::Write, process::ExitCode};

use clap::{Arg, ArgAction, ArgMatches, Command};
use clap_complete::Shell;

use crate::{config, config::Settings, input::ConfigError, mcp::ProgramRole, telemetry::logging};

/// Why a command did not succeed. Each has its own exit code.
enum Stop {
    /// 1: it could not finish.
    Failed(String),
    /// 2: a setting or an argument is wrong.
    Config(ConfigError),
    /// It has said what it had to.
    Exit(u8),
}

impl From<ConfigError> for Stop {
    fn from(error: ConfigError) -> Self {
        Self::Config(error)
    }
}

impl Stop {
    fn failed(problem: impl ToString) -> Self {
        Self::Failed(problem.to_string())
    }
}

fn server_command(flags: impl Iterator<Item = Arg>) -> Command {
    Command::new("prometheus-mcp")
        .about("An MCP server through which an AI assistant investigates Prometheus")
        .version(format!("{} (commit {}, rustc {})", env!("CARGO_PKG_VERSION"), crate::built_in::text("commit"), crate::built_in::text("rustc")))
        .after_help(
            "Every flag is also a variable: --prometheus.url is PROMETHEUS_MCP_PROMETHEUS_URL. Every \
             switch has a --no- form.",
        )
        .args_override_self(true)
        .args(flags)
        .arg(
            Arg::new("check")
                .long("check")
                .action(ArgAction::SetTrue)
                .help("Validate the settings, run one query, print a line and exit"),
        )
}

fn command() -> Command {
    let update =
        Command::new("update").about("Index the newest official pages, and put the index in place");
    server_command(flags::arguments(|_| true))
        .subcommand(
            Command::new("docs")
                .about("Manage the documentation index")
                .subcommand_required(true)
                .subcommand(update),
        )
        .subcommands([
            audit::command(),
            call::command(),
            client_config::command(),
            reference::command(),
        ])
        .subcommand(
            Command::new("doctor")
                .about("Try every part that the settings name")
                .arg(modes::config_flag()),
        )
        .subcommands(modes::commands())
        .subcommands(recovery::commands())
        .subcommand(
            Command::new("completions")
                .about("Print a shell's completions")
                .arg(
                    Arg::new("shell")
                        .required(true)
                        .value_parser(clap::value_parser!(Shell)),
                ),
        )
}

/// Describing every flag and subcommand is a third of the work of starting a server. So the flags that the words
/// mention are tried alone first, and the whole command is left to give help and to explain mistakes.
fn read_arguments() -> ArgMatches {
    let text = |word: std::ffi::OsString| word.to_string_lossy().into_owned();
    let words: Vec<_> = std::env::args_os().skip(1).map(text).collect();
    let is_mentioned = |name: &str| words.iter().any(|word| word.contains(name));
    server_command(flags::arguments(is_mentioned))
        .try_get_matches()
        .unwrap_or_else(|_| command().get_matches())
}

/// One thread answers thousands of calls a second, and heavy work has threads of its own. Threads that have little to
/// do wake each other for nothing.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        builder.worker_threads(cores.div_ceil(2));
    }
    builder.enable_all().build()
}

pub fn main() -> ExitCode {
    let matches = read_arguments();
    let outcome = runtime().map_err(Stop::failed).and_then(|runtime| {
        let outcome = runtime.block_on(run(&matches));
        // A read of standard input cannot be interrupted, so its thread is not waited for.
        runtime.shutdown_background();
        outcome
    });
    let (code, problem) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Stop::Exit(code)) => return ExitCode::from(code),
        Err(Stop::Failed(problem)) => (1, problem),
        Err(Stop::Config(problem)) => (2, problem.to_string()),
    };
    _ = writeln!(
        std::io::stderr(),
        "prometheus-mcp: {}",
        crate::redact::mask_known(&problem)
    );
    ExitCode::from(code)
}

async fn run(matches: &ArgMatches) -> Result<(), Stop> {
    let mut given = flags::settings(matches);
    logging::start(config::telemetry::logs(&given)?);
    match matches.subcommand() {
        Some(("docs", _)) => update_docs(&given).await,
        Some(("reference", page)) => print(reference::page(page)),
        Some(("call", asked)) => call::run(&given, asked).await,
        Some(("proxy", asked)) => serve::run(&modes::apply(ProgramRole::Proxy, given, asked)).await,
        Some(("companion", asked)) => {
            serve::run(&modes::apply(ProgramRole::Companion, given, asked)).await
        }
        Some(("client-config", asked)) => client_config::run(given, asked),
        Some(("doctor", asked)) => {
            modes::find_config(&mut given, asked, false);
            doctor::run(&given).await
        }
        Some(("completions", asked)) => {
            let mut script = Vec::new();
            asked
                .get_one::<Shell>("shell")
                .into_iter()
                .for_each(|shell| {
                    clap_complete::generate(*shell, &mut command(), "prometheus-mcp", &mut script)
                });
            print(String::from_utf8_lossy(&script))
        }
        Some((name @ ("init" | "traces" | "replay" | "report" | "rules"), asked)) => {
            recovery::run(name, &given, asked).await
        }
        Some(("audit", asked)) => audit::run(&given, asked).await,
        _ if matches.get_flag("check") => check::run(&given).await,
        _ => serve::run(&given).await,
    }
}

async fn update_docs(given: &Settings) -> Result<(), Stop> {
    let updated = crate::docs::disk::update(&config::docs(given)?).await;
    let (index, path) =
        updated.map_err(|problem| Stop::Failed(format!("the old index stays: {problem}")))?;
    print(format_args!(
        "Indexed {} pages in {}. Servers use it from their next start.",
        index.pages().len(),
        path.display()
    ))
}

/// Prints a line. A reader that has seen enough, as `head` does, is no failure.
fn print(line: impl std::fmt::Display) -> Result<(), Stop> {
    match writeln!(std::io::stdout(), "{line}") {
        Err(problem) if problem.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Stop::failed(problem))
        }
        _ => Ok(()),
    }
}
