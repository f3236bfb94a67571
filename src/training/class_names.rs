//! Infers the classes to reject from their names.

const GOOD_CLASS_NAMES: &str = "accept accepted clean control good healthy intact keep normal ok \
    pass pure sound undamaged uninfected viable";
const BAD_CLASS_NAMES: &str = "bad broken contaminated damage damaged dead defect defective \
    diseased fail failed foreign infected mold moldy mould mouldy non-viable nonviable reject \
    rejected rot rotten stone stones unhealthy unsound wormy";

/// Returns the bad classes, or `None` unless each entire name is a known word, ignoring case, and
/// both good and bad classes exist.
pub(crate) fn infer_rejected_classes(classes: &[String]) -> Option<Vec<String>> {
    let is_listed = |list: &str, class: &str| {
        list.split_whitespace().any(|word| word.eq_ignore_ascii_case(class))
    };
    let (bad_classes, other_classes): (Vec<_>, Vec<_>) =
        classes.iter().cloned().partition(|class| is_listed(BAD_CLASS_NAMES, class));
    let is_unambiguous = !bad_classes.is_empty()
        && !other_classes.is_empty()
        && other_classes.iter().all(|class| is_listed(GOOD_CLASS_NAMES, class));
    is_unambiguous.then_some(bad_classes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_are_inferred_only_if_every_entire_name_is_known() {
        for (names, expected) in [
            ("Sound,MOULDY,broken", Some("MOULDY,broken")),
            ("viable,non-viable", Some("non-viable")),
            ("Gesund,Fusarium", None),
            ("maize,broken,aflatoxin", None),
            ("good,mouldy,other", None),
            ("sound,mould-free", None),
            ("good,not bad", None),
            ("good,Rotkorn", None),
            ("good,sound", None),
            ("mouldy,broken", None),
            ("0,1", None),
        ] {
            let classes: Vec<_> = names.split(',').map(str::to_owned).collect();
            let actual = infer_rejected_classes(&classes).map(|rejected| rejected.join(","));
            assert_eq!(actual.as_deref(), expected, "{names}");
        }
    }
}
