//! `call`: runs one tool from a shell.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use clap::{Arg, ArgMatches, Command};
use serde_json::{Map, Value, json};

use super::{Stop, print};
use crate::{
    caller::Caller,
    config,
    config::Settings,
    hosts::{Exposure, Service},
    input::{ConfigError, files, yaml::MAX_LARGE_BYTES},
    platform::Platform,
};

const FILE_ARGUMENTS: [&str; 3] = ["rules", "relabel_configs", "dashboard"];
/// The fields of a result that `--out` writes, with their files.
const WRITTEN_FILES: [(&str, &str); 3] = [
    ("rules", crate::investigate::suggest::files::RULE_FILE),
    ("tests", "tests.yml"),
    ("prometheus_rule", "prometheus-rule.yml"),
];
const SEVERITIES: [&str; 3] = ["error", "warning", "hint"];

/// The text of a file, for the arguments that take one.
fn value_of(key: &str, value: &str) -> Result<String, ConfigError> {
    if !FILE_ARGUMENTS.contains(&key) {
        return Ok(value.into());
    }
    let text = match value.strip_prefix('@') {
        None => Ok(value.into()),
        Some("-") => files::text_of(std::io::stdin(), "standard input", MAX_LARGE_BYTES),
        Some(path) => files::read_up_to(path.as_ref(), MAX_LARGE_BYTES),
    };
    match text.map_err(|problem| ConfigError::new(key, problem))? {
        // A tool takes an empty argument for an absent one, and would check the loaded rules instead.
        text if text.trim().is_empty() => Err(ConfigError::new(
            key,
            "it is empty, so there is nothing to check",
        )),
        text => Ok(text),
    }
}

/// Whether a result has a finding of this severity or a graver one, or may have one that was not looked for.
fn fails(result: &Value, least: &str) -> bool {
    let grave = &SEVERITIES[..=SEVERITIES.iter().position(|one| *one == least).unwrap_or(0)];
    let is_listed = result["findings"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|finding| grave.iter().any(|one| finding["severity"] == *one));
    is_listed
        || grave
            .iter()
            .any(|one| result["by_severity"][one].is_number())
        || result["incomplete"].is_string()
}

fn check_folder(tool: &str, folder: &Path) -> Result<(), ConfigError> {
    let mut paths = WRITTEN_FILES.iter().map(|(_, name)| folder.join(name));
    match paths.find(|path| path.exists()) {
        _ if !tool.ends_with("suggest_alerts") => {
            Err(ConfigError::new("--out", "it is only for suggest_alerts"))
        }
        Some(path) => Err(ConfigError::new(
            "--out",
            format!("{} exists. Name another folder", path.display()),
        )),
        None => Ok(()),
    }
}

fn write_files(folder: &Path, result: &Value) -> std::io::Result<()> {
    for (field, name) in WRITTEN_FILES {
        if let Some(text) = result[field].as_str() {
            std::fs::create_dir_all(folder)?;
            std::fs::File::create_new(folder.join(name))?.write_all(text.as_bytes())?;
        }
    }
    Ok(())
}

pub fn command() -> Command {
    let pair = |text: &str| {
        text.split_once('=')
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .ok_or("write it as KEY=VALUE")
    };
    Command::new("call")
        .about("Run a tool, and print its result")
        .args([
            Arg::new("tool").required(true).value_name("TOOL"),
            Arg::new("arguments")
                .num_args(0..)
                .value_name("KEY=VALUE")
                .value_parser(pair)
                .help("Repeat a key to give a list. rules=@FILE, dashboard=@FILE and relabel_configs=@FILE read a file, and @- standard input"),
            Arg::new("fail-on").long("fail-on").value_name("SEVERITY").value_parser(SEVERITIES).help("Exit with 3 if there is a finding this grave, or the answer is incomplete"),
            Arg::new("image")
                .long("image")
                .value_name("FILE")
                .value_parser(clap::value_parser!(PathBuf))
                .help("Write a chart here"),
            Arg::new("out")
                .long("out")
                .value_name("DIR")
                .value_parser(clap::value_parser!(PathBuf))
                .help("Write suggest_alerts' rules.yml and tests.yml into this folder. It replaces no file"),
            Arg::new("text").long("text").action(clap::ArgAction::SetTrue).help("Print sentences instead of JSON, for health_overview, check_service, find_cause and errors"),
        ])
}

pub async fn run(given: &Settings, asked: &ArgMatches) -> Result<(), Stop> {
    let mut arguments = Map::new();
    for (key, value) in asked
        .get_many::<(String, String)>("arguments")
        .into_iter()
        .flatten()
    {
        let value = value_of(key, value)?;
        let all = match arguments.remove(key) {
            None => json!(value),
            Some(Value::Array(earlier)) => earlier.into_iter().chain([json!(value)]).collect(),
            Some(first) => json!([first, value]),
        };
        arguments.insert(key.clone(), all);
    }
    let tool = asked.get_one::<String>("tool").map_or("", String::as_str);
    // These results are for programs, and their text is only a summary.
    let is_raw = arguments
        .get("detail")
        .is_some_and(|detail| detail == "raw")
        || tool.ends_with("find_cause");
    let is_raw = is_raw && !asked.get_flag("text");
    let (folder, mut config) = (
        asked.get_one::<PathBuf>("out"),
        config::file::load(given, Platform::Stdio).await?,
    );
    if let Some(folder) = folder {
        check_folder(tool, folder)?;
        // Files do not take a model's context.
        config.output.budget = config.output.budget.max(config.output.raw);
    }
    let service = Service::new(given, config, Exposure::Local).await?;
    let caller = Caller {
        client: Some("shell".into()),
        wants_sentences: asked.get_flag("text"),
        ..Caller::default()
    };
    let result = service
        .server()
        .call_tool(tool, arguments, caller, std::future::pending())
        .await;
    service.flush().await;
    let result = result.map_err(|problem| ConfigError::new("call", problem.message))?;
    for block in &result.content {
        match (
            block.as_text(),
            block.as_image(),
            asked.get_one::<PathBuf>("image"),
        ) {
            (Some(_), ..) if is_raw && result.structured_content.is_some() => {
                print(json!(result.structured_content))?
            }
            (Some(text), ..) => print(&text.text)?,
            (_, Some(image), Some(path)) => {
                std::fs::write(path, STANDARD.decode(&image.data).map_err(Stop::failed)?)
                    .map_err(Stop::failed)?
            }
            _ => tracing::info!("the result has an image; --image FILE keeps it"),
        }
    }
    if let Some((folder, result)) = folder.zip(result.structured_content.as_ref()) {
        write_files(folder, result).map_err(Stop::failed)?;
    }
    if result.is_error == Some(true) {
        Err(Stop::Exit(1))
    } else if asked
        .get_one::<String>("fail-on")
        .zip(result.structured_content.as_ref())
        .is_some_and(|(least, result)| fails(result, least))
    {
        Err(Stop::Exit(3))
    } else {
        Ok(())
    }
}
