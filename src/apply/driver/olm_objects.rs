//! What OLM's own objects say of an upgrade, and what a person has to do about it.

use anyhow::{Result, bail};

use crate::apply::session::Session;
use crate::cluster::{self, Resource};
use crate::crd::{Crd, ObjectName, object};
use crate::json::Value;
use crate::words::shell_word;

const CSV: &str = "ClusterServiceVersion";

pub fn phase(object: &Value) -> &str {
    object["status"]["phase"].as_str().unwrap_or("Pending")
}

/// One for each namespace in which the operator is installed.
pub async fn cluster_service_versions(session: &Session, csv: &str) -> Result<Option<Vec<Value>>> {
    read_all(session, CSV, |name| name == csv).await
}

/// What the user has to do for `csv` to succeed. Fails if its InstallPlan has. OLM's own message quotes the value that it
/// objects to, and errors are saved in the journal, so that message goes to `show` alone.
pub async fn way_forward(session: &Session, csv: Option<&str>, show: impl Fn(&str)) -> Result<String> {
    let Some((csv, plan)) = csv.zip(newest_install_plan(session, csv).await?) else {
        return Ok("Approve the InstallPlan of the new release. If this run cannot read the new ClusterServiceVersion, add --operator-upgraded once that has succeeded.".into());
    };
    let (name, patch) = (ObjectName::of(&plan), kubectl("patch installplan", &plan));
    let message = plan["status"]["message"].as_str().filter(|message| !message.is_empty());
    message.inspect(|message| show(message));
    if phase(&plan) == "Failed" {
        // A new Subscription would not help: OLM resolves none while the old ClusterServiceVersion is there.
        bail!(
            "the InstallPlan {name} has failed. Correct what OLM's message names, have OLM try again, and run the same command again:\n  \
             {patch} --subresource status --type merge -p '{}'",
            r#"{"status":{"phase":"Installing","startTime":null,"message":null}}"#
        );
    }
    if !is_approved(&plan) {
        return Ok(format!(r#"Approve it with: {patch} --type merge -p '{{"spec":{{"approved":true}}}}'"#));
    }
    if message.is_some() {
        return Ok(format!("OLM retries the InstallPlan {name} for a minute. Correct what its message names."));
    }
    if phase(&plan) == "Complete"
        && let Some(old) = stranded_predecessor(session, csv).await?
    {
        return Ok(format!(
            "OLM does not replace {} while that is Pending, as it is once a version of its CRDs is not served. Delete it with: {}",
            object::name(&old),
            kubectl("delete clusterserviceversion", &old)
        ));
    }
    Ok(format!("The InstallPlan {name} is approved, and OLM has yet to finish."))
}

async fn stranded_predecessor(session: &Session, csv: &str) -> Result<Option<Value>> {
    for new in cluster_service_versions(session, csv).await?.unwrap_or_default() {
        let replaced = cluster_service_versions(session, new["spec"]["replaces"].as_str().unwrap_or_default()).await?;
        let is_stranded = |old: &Value| is_beside(old, &new) && old["status"]["reason"] == "RequirementsNotMet";
        if let Some(old) = replaced.into_iter().flatten().find(is_stranded) {
            return Ok(Some(old));
        }
    }
    Ok(None)
}

pub enum WayBack {
    Done,
    /// What the user has to do first.
    Due(String),
    /// The cluster does not show OLM's objects.
    Unknown,
}

/// What stands between the release of `csv` and the old one, whose CRDs are `old_crds`.
pub async fn way_back(session: &Session, csv: &str, old_crds: &[Crd]) -> Result<WayBack> {
    let Some(all) = read_all(session, CSV, |_| true).await? else { return Ok(WayBack::Unknown) };
    let owns_a_crd = |it: &&Value| {
        let mut owned = it["spec"]["customresourcedefinitions"]["owned"].as_array().into_iter().flatten();
        object::name(it) == csv || owned.any(|owned| old_crds.iter().any(|crd| owned["name"] == crd.name.as_str()))
    };
    // One that OLM has begun to replace stays Replacing for good, and keeps any new Subscription from resolving.
    let (outgoing, old): (Vec<_>, Vec<_>) =
        all.iter().filter(owns_a_crd).partition(|it| object::name(it) == csv || phase(it) == "Replacing");
    let is_under_way = |plan: &Value| is_approved(plan) && !["Complete", "Failed"].contains(&phase(plan));
    if outgoing.is_empty() && newest_install_plan(session, Some(csv)).await?.is_some_and(|plan| is_under_way(&plan)) {
        return Ok(WayBack::Due(format!("OLM is about to create {csv}. Run the same command again once it has.")));
    }
    let converted: Vec<_> = old_crds.iter().filter(|crd| crd.conversion.is_webhook()).collect();
    if outgoing.is_empty() && (converted.is_empty() || old.iter().any(|it| phase(it) == "Succeeded")) {
        return Ok(WayBack::Done);
    }
    if let Some(starting) = old.iter().find(|it| outgoing.is_empty() && phase(it) != "Pending") {
        return Ok(WayBack::Due(format!("Wait until {} has succeeded.", object::name(starting))));
    }

    let subscriptions = read_all(session, "Subscription", |_| true).await?.unwrap_or_default();
    let leads_to_csv = |it: &&Value| it["status"]["currentCSV"] == csv || it["status"]["installedCSV"] == csv;
    let subscriptions = subscriptions.iter().filter(leads_to_csv);
    let mut commands: Vec<_> =
        subscriptions.map(|it| kubectl("delete subscriptions.operators.coreos.com", it)).collect();
    commands.extend(outgoing.iter().map(|it| kubectl("delete clusterserviceversion", it)));
    // OLM lists the objects through every version before it writes a CRD, which fails while the webhook is gone.
    commands.extend(converted.iter().map(|crd| {
        let patch = r#"{"spec":{"conversion":{"strategy":"None","webhook":null}}}"#;
        format!("kubectl patch crd {} --type merge -p '{patch}'", shell_word(&crd.name))
    }));
    let replaced = outgoing.iter().filter(|it| object::name(it) == csv).find_map(|it| it["spec"]["replaces"].as_str());
    let subscribe = format!(
        "create the Subscription again, with Manual approval and {} as its startingCSV, and approve that InstallPlan",
        replaced.unwrap_or("the old release")
    );
    let then = if converted.is_empty() {
        format!("Once the rollback is over, {subscribe}.")
    } else {
        format!(
            "Then {subscribe}. Let no client write these objects until it has succeeded, and only then go on: the rollback needs its conversion webhook."
        )
    };
    Ok(WayBack::Due(format!(
        "OLM does not downgrade. Keep a copy of the Subscription, and run:\n    {}\n  {then}",
        commands.join("\n    ")
    )))
}

fn kubectl(verb_and_kind: &str, target: &Value) -> String {
    let [name, namespace] = ["name", "namespace"].map(|field| shell_word(object::meta(target, field)));
    format!("kubectl {verb_and_kind} {name} -n {namespace}")
}

fn is_beside(one: &Value, other: &Value) -> bool {
    object::meta(one, "namespace") == object::meta(other, "namespace")
}

fn is_approved(plan: &Value) -> bool {
    plan["spec"]["approved"].as_bool() == Some(true)
}

async fn newest_install_plan(session: &Session, csv: Option<&str>) -> Result<Option<Value>> {
    let installs_csv = |plan: &Value| {
        plan["spec"]["clusterServiceVersionNames"].as_array().into_iter().flatten().any(|name| name.as_str() == csv)
    };
    let plans = read_all(session, "InstallPlan", |_| csv.is_some()).await?.unwrap_or_default();
    Ok(plans.into_iter().filter(installs_csv).max_by_key(|plan| object::meta(plan, "creationTimestamp").to_owned()))
}

/// None if the cluster has no such kind, or the user may not read it.
async fn read_all(session: &Session, kind: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Option<Vec<Value>>> {
    let resource = Resource {
        group: "operators.coreos.com".into(),
        version: "v1alpha1".into(),
        plural: format!("{}s", kind.to_lowercase()),
        kind: kind.into(),
        is_namespaced: true,
    };
    let read = async {
        let mut found = Vec::new();
        // OLM copies a ClusterServiceVersion into each namespace that its operator watches.
        let mut pages = session.cluster.labelled_metadata_pages(&resource, None, "!olm.copiedFrom");
        while let Some(page) = pages.next().await? {
            for name in page.items.iter().map(ObjectName::of).filter(|name| is_wanted(&name.name)) {
                found.extend(session.cluster.get_object(&resource, &name).await?);
            }
        }
        anyhow::Ok(found)
    };
    match read.await {
        Err(error) if matches!(error.downcast_ref().and_then(cluster::Error::code), Some(403 | 404)) => Ok(None),
        found => found.map(Some),
    }
}
