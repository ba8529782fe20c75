//! The declared settings as command-line flags.

use clap::{Arg, ArgAction, ArgMatches, parser::ValueSource};

use crate::config::{
    Settings,
    flags::{self, Flag, GROUPS, Kind},
};

pub fn arguments() -> impl Iterator<Item = Arg> {
    GROUPS
        .iter()
        .flat_map(|(heading, flags)| flags.iter().flat_map(forms).map(|arg| arg.global(true).help_heading(*heading)))
}

fn forms(flag: &'static Flag) -> impl Iterator<Item = Arg> {
    let help = match (flag.default, flag.kind) {
        ("", _) | ("false", Kind::Switch) => flag.help.to_owned(),
        (default, _) => format!("{} [default: {default}]", flag.help),
    };
    let arg = Arg::new(flag.name).long(flag.name).help(help);
    let (arg, negation) = match flag.kind {
        Kind::One(value) => (arg.value_name(value).allow_negative_numbers(true), None),
        Kind::Many(value) => (arg.value_name(value).action(ArgAction::Append), None),
        Kind::Switch => {
            let no = format!("no-{}", flag.name);
            let negation =
                Arg::new(no.clone()).long(no).action(ArgAction::SetTrue).hide(true).overrides_with(flag.name);
            (arg.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"), Some(negation))
        }
    };
    std::iter::once(arg).chain(negation)
}

/// The environment's settings, with the command line's over them.
pub fn settings(matches: &ArgMatches) -> Settings {
    let mut given = Settings::from_env(crate::native::environment());
    for flag in flags::all() {
        if flag.kind == Kind::Switch
            && matches.value_source(&format!("no-{}", flag.name)) == Some(ValueSource::CommandLine)
        {
            given.set(flag.name, vec!["false".into()]);
        } else if let Some(values) = matches.get_many::<String>(flag.name) {
            given.set(flag.name, values.cloned().collect());
        }
    }
    given
}
