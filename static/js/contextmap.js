// The turn's number follows its slider, ahead of the map.

const slider = document.querySelector("#id_turn");
slider.addEventListener("input", () => (document.querySelector("output[for=id_turn]").value = slider.value));
