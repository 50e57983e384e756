//! `civguard explain`.

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};

use super::arguments::Project;
use super::print;
use super::session::Session;
use crate::finding::Class;
use crate::report::{self, CLASSES};

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["id", "class"])))]
pub struct Explain {
    /// A finding's ID, or enough of its start to be unique
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// A class of findings; needs no project
    #[arg(long, value_name = "NAME", value_parser = classes())]
    class: Option<Class>,
    #[command(flatten)]
    project: Project,
}

fn classes() -> impl TypedValueParser<Value = Class> {
    PossibleValuesParser::new(["pointer", "scalar", "structured", "handle"])
        .try_map(|word| CLASSES.into_iter().find(|class| class.to_string() == word).ok_or("no such class"))
}

pub fn run(arguments: Explain) -> Result<ExitCode> {
    if let Some(class) = arguments.class {
        print(report::class_doc(class))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (session, _) = Session::open(arguments.project)?;
    session.narrow();
    let finding = session.find(&arguments.id.unwrap_or_default())?;
    print(session.show(&io::stdout(), |terminal| terminal.explanation(finding)))?;
    Ok(session.exit_code([finding]))
}
