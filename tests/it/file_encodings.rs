//! User-edited files in other encodings and with other line endings.

use seedsort_devices::camera::gige::read_wavelengths;

use crate::support::TestWorkspace;
use crate::support::belt::create_two_kernel_belt;

/// Returns `comment` + `text` as UTF-8 with a BOM, UTF-16 LE and BE, Latin-1, and with extra
/// whitespace. A non-ASCII character in `comment`, such as a degree sign, exercises the decoder.
fn encode_variants(text: &str, comment: &str) -> Vec<Vec<u8>> {
    let text = format!("{comment}{text}");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.chars().map(|character| u8::try_from(character).unwrap()).collect(),
        format!("\n\n{}", text.trim_end().replace('\n', " \t\n\n")).into_bytes(),
    ]
}

#[test]
fn config_and_recipe_encodings_give_the_same_kernels() {
    let workspace = create_two_kernel_belt().to_workspace();
    let replay_to_csv = || {
        workspace.run_json("replay lot --config line.toml --kernels k.csv");
        workspace.read("k.csv")
    };
    let baseline = replay_to_csv();
    for name in ["line.toml", "recipe/recipe.toml"] {
        let text = workspace.read(name);
        for bytes in encode_variants(&text, "# At 20 °C\n") {
            workspace.write(name, bytes);
            assert_eq!(replay_to_csv(), baseline, "{name}");
        }
        workspace.write(name, &text);
    }
    workspace.edit("recipe/recipe.toml", "threshold = 0.5", "threshold = 0,5");
    workspace.assert_fails("replay lot --config line.toml", &["recipe.toml", "threshold = 0,5"]);
}

#[test]
fn wavelength_file_encodings_give_the_same_wavelengths() {
    let workspace = TestWorkspace::new();
    let texts = [
        "950.5\n960.25\n970\n",
        "950,5\n960,25\n970\n",
        "Wavelength\tFWHM\n950.5\t5.1\n960.25\t5.1\n970\t5.2\n",
        "Band,nm\n1,950.5\n2,960.25\n3,970\n",
        "Band;nm\n1;950,5\n2;960,25\n3;970\n",
    ];
    for (text, bytes) in texts
        .into_iter()
        .flat_map(|text| encode_variants(text, "").into_iter().map(move |bytes| (text, bytes)))
    {
        workspace.write("camera.txt", bytes);
        let actual = read_wavelengths(&workspace.path("camera.txt"))
            .map(|wavelengths| wavelengths.iter().map(|nm| nm.0).collect::<Vec<_>>());
        assert_eq!(actual, Ok(vec![950.5, 960.25, 970.0]), "{text}");
    }
}
