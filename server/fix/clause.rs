//! Asks the model for a contract, before it is asked for a patch.

use anyhow::Result;
use serde_json::{Value, json};

use super::candidate::Candidate;
use super::consult::watching;
use super::layer::patch;
use super::run::Loop;
use crate::finding::{Finding, Patch, Tried, Verdict};
use crate::llm::{Failure, Message, Question, object_schema};
use crate::repair::llm::Author;
use crate::verify::{Depth, Subject, Verifier};

impl Loop<'_> {
    /// Has the model propose the clause that the finding's value lacks. Only one that closes the finding is kept.
    pub(super) fn ask_for_clause(
        &mut self,
        subject: &Subject,
        finding: &Finding,
        verifier: &mut Verifier,
    ) -> Result<Option<Candidate>> {
        let (current, tree) = (self.current.clone(), self.current.tree()?);
        let own = finding
            .compartment(&tree.policy)
            .filter(|it| it.1 && it.0.layer.is_some() && subject.is_reproduced());
        let (Some(Author::Llm(model)), Some((compartment, _)), false) =
            (self.options.author, own, self.is_model_down)
        else {
            return Ok(None);
        };
        let Ok(mut generator) = verifier.generator(&tree, compartment)? else { return Ok(None) };
        let Some(prompt) = generator.question(finding) else { return Ok(None) };
        self.monitor.stage(&format!("{}: asking {} for a contract", finding.id, model.name));
        let question = Question {
            messages: &[Message::User(prompt)],
            schema: &object_schema(json!({"clause": {"type": "string"}})),
        };
        let answer = watching(self.monitor, |watch| model.ask(&question, watch));
        self.monitor.check()?;
        self.is_model_down = matches!(answer, Err(Failure::Endpoint(_)));
        let files = answer.map_err(Failure::reason).and_then(|it| {
            let clause = it.object::<Value>().and_then(|it| Some(it.get("clause")?.as_str()?.to_owned()));
            let proposed = generator.propose(finding, &clause.unwrap_or_default());
            proposed.map_err(|reason| model.cut_prompt(&question, &it, None).unwrap_or(reason))?;
            generator.changes()
        });
        let title = "A contract that the model has proposed";
        let candidate = match files {
            Ok(files) => {
                self.trials.candidate(&current, &Patch { title: title.into(), ..patch(compartment, files) })
            }
            Err(reason) => {
                self.note(subject, Tried::refused(title.into(), reason));
                return Ok(None);
            }
        };
        let judgement = verifier.judge(subject, &candidate.snapshot.tree()?, Depth::Final)?;
        if judgement.verdict != Verdict::Closed {
            self.note(subject, judgement.as_tried(title));
        }
        Ok((judgement.verdict == Verdict::Closed).then_some(candidate))
    }
}
