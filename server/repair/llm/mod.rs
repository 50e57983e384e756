//! Has a language model write the guard, and trusts nothing that it says.
//!
//! `case` picks the functions that may change, and `prompt` describes them. A `reply` becomes a
//! `proposal`, which has to pass `check` and then the caller's judge. What fails goes back to the model.

mod case;
mod check;
mod prompt;
mod proposal;
mod reply;

pub use self::case::Case;
pub use self::proposal::Proposal;
use crate::finding::{Attempt, Effort, Objection, Patch};
use crate::llm::{Answer, Ending, Failure, Llm, Message, Question, Watch};

/// Of a failed reply, in characters. No good one is longer, and the conversation has a budget too.
const MOST_ECHOED: usize = 6000;

/// Where replies come from.
#[derive(Clone, Copy)]
pub enum Author<'a> {
    Llm(&'a Llm),
    /// An answer that the user got elsewhere. It has one attempt.
    Saved(&'a str),
}

/// Has the last word on a patch that passed the checks. The model reads its objection, so that is the
/// place for a counter-example.
pub type Judge<'a> = &'a mut dyn FnMut(&Patch) -> Result<(), Objection>;

pub struct Accepted {
    pub patch: Patch,
    /// What it takes to make the patch again for a text that has changed.
    pub proposal: Proposal,
}

pub enum Setback {
    /// This finding gets no patch.
    Unfit(String),
    /// The endpoint failed or the user cancelled, so the next finding would fare no better.
    Unavailable(String),
}

impl Setback {
    pub fn reason(self) -> String {
        let (Self::Unfit(reason) | Self::Unavailable(reason)) = self;
        reason
    }
}

impl Case<'_> {
    /// Asks until a reply passes or the attempts are spent. Blocks. `effort` records what it took.
    pub fn consult(
        &self,
        author: Author,
        judge: Judge,
        watch: Watch,
        effort: &mut Effort,
    ) -> Result<Accepted, Setback> {
        let model = match author {
            Author::Llm(model) => model,
            Author::Saved(text) => {
                let answer = Answer { text: text.into(), ending: Ending::Complete, tokens: None };
                let result = self.attempt(&answer, judge, effort);
                return result.map_err(|it| Setback::Unfit(format!("The reply was refused. {}", it.reason)));
            }
        };
        effort.name = Some(model.name.clone());
        let prompt = self.prompt(model.limits.prompt_tokens).map_err(Setback::Unfit)?;
        let files = self.targets.iter().map(|target| target.function().source.name.as_str());
        let (schema, most) = (reply::schema(files.collect()), model.limits.attempts);
        let mut messages = vec![Message::User(prompt)];
        let (mut objections, mut first_count) = (Vec::new(), None);
        for number in 1..=most {
            (watch.progress)(format!("Asking {} (attempt {number} of {most})", model.name));
            let question = Question { messages: &messages, schema: &schema };
            let answer = model.ask(&question, watch).map_err(|failure| match failure {
                Failure::Question(reason) => Setback::Unfit(reason),
                Failure::Endpoint(reason) => Setback::Unavailable(reason),
            })?;
            effort.spend(answer.tokens);
            let cut = model.cut_prompt(&question, &answer, first_count);
            effort.prompt_was_cut = cut.is_some();
            first_count = first_count.or(answer.tokens.map(|it| it.input));
            (watch.progress)("Checking the reply".into());
            match (self.attempt(&answer, judge, effort), cut) {
                // The checks do not depend on what the model has seen.
                (Ok(accepted), _) => return Ok(accepted),
                // Asking again would only make the prompt longer.
                (Err(_), Some(cut)) => return Err(Setback::Unfit(cut)),
                (Err(objection), None) if objection.check == reply::DECLINED => {
                    return Err(Setback::Unfit(objection.reason));
                }
                (Err(objection), None) => objections.push(objection),
            }
            // Only the last reply is kept, with the faults of all. Anthropic refuses an empty message.
            let echo: String = answer.text.trim().chars().take(MOST_ECHOED).collect();
            messages.truncate(1);
            messages.push(Message::Assistant(if echo.is_empty() { "(no answer)".into() } else { echo }));
            messages.push(Message::User(prompt::retry(&objections)));
        }
        let last = objections.pop().map(|it| it.reason).unwrap_or_default();
        Err(Setback::Unfit(format!("No reply passed the checks. The last was refused: {last}")))
    }

    fn attempt(&self, answer: &Answer, judge: Judge, effort: &mut Effort) -> Result<Accepted, Objection> {
        let proposal = reply::read(answer).and_then(|reply| Proposal::new(self, &reply));
        let result = proposal.and_then(|proposal| self.accept(proposal, judge));
        effort.attempts.push(Attempt { objection: result.as_ref().err().cloned() });
        result
    }

    /// Checks a proposal against this case's text, to which it is first moved if it was made for another.
    pub fn accept(&self, proposal: Proposal, judge: Judge) -> Result<Accepted, Objection> {
        let proposal = proposal.rebase(self.program)?;
        let patch = check::examine(self, &proposal)?;
        judge(&patch)?;
        Ok(Accepted { patch, proposal })
    }
}

/// At most `most` characters of a model's or a project's text, on one line.
fn clip(text: &str, most: usize) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
