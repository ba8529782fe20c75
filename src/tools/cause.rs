//! `find_cause`: fields for a program, and a first message for an incident channel.

use std::fmt::Write;

use super::prelude::*;
use crate::investigate::dashboards;
use crate::{
    docs::runbooks::Runbooks,
    investigate::cause::{
        self, CauseAnswer, CauseQuestion, Conclusion, EpisodeImpact, EpisodeSummary, HandOver,
        MOST_SUSPECTS,
        findings::Searched,
        suspect::Suspect,
        timeline::{self, TimelineEvent},
    },
    series::cause::{Confidence, NOTABLE},
    text::word,
};

const MOST_EVENTS: usize = 20;
const MOST_EPISODES: usize = 30;
const LONGEST_TEXT: usize = 8 << 10;

#[derive(Deserialize, JsonSchema)]
pub struct FindCause {
    /// Start from when this alert began
    alertname: Option<String>,
    /// Selectors, such as {namespace="shop"}
    #[serde(default)]
    matches: Vec<String>,
    /// About when the trouble began. Default: the trouble at end_time, or else the latest
    time: Option<When>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize, JsonSchema)]
pub struct Causes {
    /// The time that the search started from
    time: Option<Time>,
    /// When the trouble that is explained began
    onset: Option<Time>,
    /// When the data begins, if that is after the start
    data_since: Option<Time>,
    /// Best first. They are not proven
    suspects: Vec<Suspect>,
    impact: Option<EpisodeImpact>,
    hand_over: Option<HandOver>,
    /// Each stretch of trouble in the range, in order. Each also has end: a time, or null while it lasts
    episodes: Vec<EpisodeSummary>,
    episodes_total: usize,
    timeline: Vec<TimelineEvent>,
    events_total: usize,
    searched: Searched,
    truncated: bool,
    note: Option<String>,
}

impl Tool for FindCause {
    const SPEC: Spec = Spec::new(
        "find_cause",
        "Find the cause",
        Api::Core,
        "Why? Use it when the culprit is not known. Gives ranked suspects with evidence, the impact and a timeline. With a range, it lists each incident.",
    );
    type Output = Causes;

    async fn run(self, cx: &Context<'_>) -> Outcome<Causes> {
        let times = [self.time, self.window.start_time, self.window.end_time];
        let [time, start, end] = times.map(|when| when.map(|when| when.resolve(cx.now)));
        if let Some(time) =
            time.filter(|time| start > Some(*time) || *time > end.unwrap_or(cx.now).min(cx.now))
        {
            return Err(Failure::invalid(format!(
                "time ({time}) must be between start_time and end_time, and not after now ({}).",
                cx.now
            )));
        }
        let question = CauseQuestion {
            alert: self.alertname.as_deref().map(str::trim),
            selectors: &self.matches,
            time,
            start,
            end,
        };
        let mut answer = cause::find(cx.reader("metrics").without_remarks(), &question).await?;
        add_runbooks(&mut answer, &cx.services.runbooks);
        add_links(cx, &mut answer).await;
        Ok(render(cx, &answer, &question))
    }
}

/// The team's runbook for the alert, or else one that is named after a suspect's finding or service.
fn add_runbooks(answer: &mut CauseAnswer, runbooks: &Runbooks) {
    for (place, suspect) in answer.suspects.iter_mut().enumerate() {
        let checks = suspect
            .evidence
            .iter()
            .filter_map(|evidence| evidence.check());
        let names = checks
            .chain(suspect.service.as_deref())
            .chain(answer.alert.as_deref().filter(|_| place == 0));
        suspect.runbook = names
            .filter_map(|name| runbooks.for_alert(name))
            .map(|runbook| runbook.name.clone())
            .next();
        suspect.next_steps.extend(
            suspect
                .runbook
                .iter()
                .map(|name| format!("Read the team's runbook: runbooks_read name={name:?}.")),
        );
    }
}

/// For the evidence of the first suspects.
async fn add_links(cx: &Context<'_>, answer: &mut CauseAnswer) {
    if !answer.suspects.is_empty()
        && let Some(all) = dashboards::read(
            cx.reader(dashboards::PART).within(Share::Small),
            &cx.services.dashboards,
        )
        .await
    {
        for suspect in answer.suspects.iter_mut().take(3) {
            let labels = &suspect.labels;
            suspect
                .evidence
                .iter_mut()
                .for_each(|one| one.add_link(&all, labels, answer.searched.grid.end));
        }
    }
}

fn render(cx: &Context<'_>, answer: &CauseAnswer, question: &CauseQuestion) -> Reply<Causes> {
    let first = answer
        .suspects
        .first()
        .filter(|_| answer.conclusion == Conclusion::Suspect);
    let onset = answer
        .explained
        .as_ref()
        .map(|episode| episode.start)
        .or(first.map(|first| first.onset));
    let around = onset.or(answer.time).unwrap_or(answer.searched.grid.end);
    let reply = cx.budget(None).fill(MOST_SUSPECTS, |shown| {
        let timeline =
            timeline::chosen(&answer.events, around, shown * MOST_EVENTS / MOST_SUSPECTS);
        let episodes = answer.episodes[answer
            .episodes
            .len()
            .saturating_sub(shown * MOST_EPISODES / 2)..]
            .to_vec();
        Causes {
            time: answer.time,
            onset,
            data_since: answer.data_since,
            suspects: answer.suspects.iter().take(shown).cloned().collect(),
            impact: answer.impact.clone(),
            hand_over: answer.hand_over.clone(),
            truncated: timeline.len() < answer.events.len()
                || shown < answer.suspects.len()
                || episodes.len() < answer.episodes_total,
            episodes,
            episodes_total: answer.episodes_total,
            timeline,
            events_total: answer.events.len(),
            searched: answer.searched.clone(),
            note: sentences([verdict(answer), Some(coverage(answer))]),
        }
    });
    reply
        .with_null_in_each("episodes", "end")
        .with_text(in_words(answer, question, onset, around))
}

fn in_words(
    answer: &CauseAnswer,
    question: &CauseQuestion,
    onset: Option<Time>,
    around: Time,
) -> String {
    let is_named = matches!(
        answer.conclusion,
        Conclusion::Suspect | Conclusion::OnlyMovement
    );
    let total = answer.episodes_total;
    let has_ended_after = |time| {
        answer
            .explained
            .as_ref()
            .is_some_and(|episode| episode.end > Some(time))
    };
    let lead = sentences([
        (question.start.is_some() && total > 1 && answer.explained.is_some()).then(|| {
            format!("There were {total} episodes of trouble, which are listed at the end. This answer explains one of them.")
        }),
        verdict(answer).or(onset.map(|onset| format!("The trouble starts at about {onset}."))),
        answer.alert.as_ref().zip(answer.time).map(|(name, time)| {
            format!(
                "The condition of the alert {:?} became true at about {time}.",
                clip(name, 200)
            )
        }),
        answer.impact.as_ref().map(|impact| impact.summary.clone()),
        question.time.filter(|time| question.end.is_none() && has_ended_after(*time)).map(|time| {
            format!("This answer also uses data from after {time}. To leave that out, give end_time instead of time.")
        }),
    ]);
    let mut text = lead.unwrap_or_default();
    write_suspects(
        &mut text,
        answer,
        if is_named { &answer.suspects } else { &[] },
    );
    write_history(&mut text, answer, around);
    let closing = format!(
        "\n\n{} Times are UTC. Suspects are found from what changed at the same time, which is not proof. Confirm a suspect before you act.",
        coverage(answer)
    );
    clip(&text, LONGEST_TEXT - closing.len())
        .trim_start()
        .to_owned()
        + &closing
}

fn verdict(answer: &CauseAnswer) -> Option<String> {
    let verdict = match answer.conclusion {
        Conclusion::Suspect => {
            let EpisodeSummary {
                start,
                end,
                is_older,
                data_until,
                ..
            } = answer.explained.as_ref()?;
            if let Some(last) = data_until {
                let began = is_older.map_or("at about", |_| "before");
                return Some(format!(
                    "The trouble began {began} {start}, and had not ended at {last}. The metrics of the affected \
                     services stop at that time, so it may still be going on."
                ));
            }
            return Some(match (is_older, end) {
                (Some(_), None) => format!(
                    "The trouble began before {start}, and has not ended. Give an earlier start_time to see how it began."
                ),
                (_, Some(end)) => {
                    format!("The trouble is over. It lasted from about {start} to {end}.")
                }
                (None, None) => format!(
                    "The trouble began at about {start}, and had not ended at {}.",
                    answer.searched.grid.end
                ),
            });
        }
        Conclusion::OnlyMovement => {
            "No service failed a check at that time, and no requests suffered. Some metrics moved, \
             which may be harmless."
        }
        Conclusion::NothingRead => {
            "No metrics were read for this time range, so nothing is known. Check start_time and \
             end_time. If you set the argument `matches`, check it too. health_overview says \
             whether samples still arrive."
        }
        Conclusion::NoNormal => {
            "There is no data from before the trouble to compare with, so little can be said."
        }
        Conclusion::Incomplete => {
            "No suspect was found, but some reads failed, and the cause may be in those. Call \
             again."
        }
        Conclusion::Quiet => {
            "Nothing stands out in what was searched. If the trouble began earlier, give an \
             earlier time. An event of under a minute may not show; find_anomalies finds those."
        }
    };
    Some(verdict.into())
}

fn coverage(answer: &CauseAnswer) -> String {
    let Searched {
        grid,
        services,
        metrics,
        series,
        screened,
        measures_read,
        measures_not_read,
        metrics_not_reached,
        event_queries_not_run,
    } = answer.searched;
    let rest = match screened {
        _ if !answer.is_complete => "see failed_parts, and give matches to reach the rest",
        Some(_) => "the others changed less in a first, coarse pass",
        None => "give matches to reach the rest",
    };
    let what = match (services, metrics) {
        (1.., 0) => format!("Checked {services} services"),
        (1.., _) => {
            format!("Checked {services} services, and searched {metrics} metrics ({series} series)")
        }
        (0, _) => format!("Searched {metrics} metrics ({series} series)"),
    };
    let start = answer.data_since.map_or(grid.start.to_string(), |since| {
        format!("{since}, when the data begins,")
    });
    let parts = [
        Some(format!(
            "{what} from {start} to {}, with a step of {}. Start times are approximate.",
            grid.end, grid.step
        )),
        answer.data_until.map(|last| {
            format!("The services' metrics stop at about {last}, so nothing is known after that.")
        }),
        (measures_not_read > 0).then(|| {
            format!(
                "{measures_read} of {} measures were read in full; {rest}.",
                measures_read + measures_not_read
            )
        }),
        (metrics_not_reached > 0).then(|| {
            format!(
                "{metrics_not_reached} metrics were not reached; narrow the search with matches."
            )
        }),
        (event_queries_not_run > 0).then(|| "The timeline is incomplete.".into()),
    ];
    sentences(parts).unwrap_or_default()
}

fn write_suspects(text: &mut String, answer: &CauseAnswer, suspects: &[Suspect]) {
    let is_worth_a_line = |(place, one): &(usize, &Suspect)| {
        one.score >= NOTABLE / 2.0 && (*place < 3 || one.confidence != Confidence::Low)
    };
    for (place, suspect) in suspects.iter().enumerate().filter(is_worth_a_line) {
        let (title, most) = match (place, answer.conclusion) {
            (0, Conclusion::Suspect) => ("Main suspect", usize::MAX),
            (0, _) => ("Moved most", 1),
            _ => ("Other suspect", 1),
        };
        _ = write!(
            text,
            "\n\n{title}: {} ({} confidence).",
            suspect.name,
            word(&suspect.confidence),
        );
        text.extend(suspect.reasons.iter().map(|reason| format!(" {reason}")));
        for evidence in suspect.evidence.iter().take(most) {
            _ = write!(text, "\n- {}", evidence.in_words());
            if let Some(url) = evidence
                .panel
                .as_ref()
                .and_then(|panel| panel.url.as_ref())
                .filter(|_| place == 0)
            {
                _ = write!(text, "\n  Panel: {url}");
            }
            if place == 0 {
                _ = write!(text, "\n  Query: {}", clip(evidence.query.as_str(), 600));
            }
        }
        if place == 0 && answer.conclusion == Conclusion::Suspect {
            _ = write!(text, "\nNext: {}", suspect.next_steps.join(" "));
            if let Some(HandOver { traces, logs }) = &answer.hand_over {
                _ = write!(
                    text,
                    "\nIn your log system, search for {} from {} to {}.",
                    Vec::from_iter(
                        logs.labels
                            .iter()
                            .map(|(name, value)| format!("{name}={value:?}"))
                    )
                    .join(", "),
                    logs.start,
                    logs.end
                );
                for trace in traces.iter().take(3) {
                    _ = write!(
                        text,
                        "\nTrace of a {} request: {:?}",
                        trace.outcome, trace.trace_id
                    );
                }
            }
        }
    }
}

/// Other episodes that are over get one line each. Their events would look like causes of this one.
fn without_other_episodes(answer: &CauseAnswer) -> Vec<TimelineEvent> {
    let is_of_another = |event: &TimelineEvent| {
        let has_it = |episode: &EpisodeSummary| episode.covers(event.time);
        answer.explained.as_ref().is_some_and(|own| !has_it(own))
            && answer
                .episodes
                .iter()
                .any(|other| other.last_seen().is_some() && has_it(other))
    };
    let events = answer.events.iter();
    events
        .filter(|event| !is_of_another(event))
        .cloned()
        .collect()
}

fn write_history(text: &mut String, answer: &CauseAnswer, around: Time) {
    let events = without_other_episodes(answer);
    let timeline = timeline::chosen(&events, around, MOST_EVENTS);
    match (timeline.len(), events.len()) {
        (0, _) => {}
        (shown, all) if shown < all => _ = write!(text, "\n\nTimeline ({shown} of {all} events):"),
        _ if events.len() < answer.events.len() => *text += "\n\nTimeline of this trouble:",
        _ => *text += "\n\nTimeline:",
    }
    for event in timeline {
        _ = write!(text, "\n- {} {}", event.time.clock(), event.message);
    }
    if answer.episodes.len() > usize::from(answer.explained.is_some()) {
        let which = match answer.episodes.len() {
            shown if shown < answer.episodes_total => format!("{shown} of the"),
            _ => "all".into(),
        };
        _ = write!(
            text,
            "\n\nEpisodes of trouble ({which} {}), the latest first:",
            answer.episodes_total
        );
        for episode in answer.episodes.iter().rev() {
            let end = match (episode.end, episode.data_until) {
                (Some(end), _) => format!("to {}", end.clock()),
                (None, Some(last)) => {
                    format!("to at least {}, when its metrics stop", last.clock())
                }
                (None, None) => "and still going on".into(),
            };
            _ = write!(text, "\n- {} {end}. {}", episode.start, episode.summary);
        }
    }
}
